# @package _global_
# No settings were published, so these are borrowed from Traffic.
defaults:
  - tsmixer_authors/traffic
