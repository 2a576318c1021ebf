# End training after this time, as days:hours:minutes:seconds. The run is then scored as usual.
timer:
  _target_: pytorch_lightning.callbacks.Timer
  duration: "00:01:00:00"
