"""From checked jobs to finished runs. A single run is a sweep of one."""
