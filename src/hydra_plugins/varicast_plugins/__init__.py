"""varicast's plugins. Hydra imports them for every app, so they import little themselves."""
