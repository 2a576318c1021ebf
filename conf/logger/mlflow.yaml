mlflow:
  _target_: pytorch_lightning.loggers.MLFlowLogger
  tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,'sqlite:///${output_dir}/mlflow.db'}
  artifact_location: ${oc.env:MLFLOW_ARTIFACT_LOCATION,'${output_dir}/mlflow'}
  experiment_name: ${name}
  run_name: null  # the run's folder
