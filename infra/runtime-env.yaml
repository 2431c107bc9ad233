# For `ray job submit --runtime-env`, from the repository's root: uploads the code that .rayignore lets through.
working_dir: .
env_vars:
  # Without this, the job would import the packages installed on the cluster.
  PYTHONPATH: platform:models:datasets
