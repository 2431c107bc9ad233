# Name the stage, as in `dvc repro hirid`: bare `dvc repro` stops at the first data set that you lack.
# Raw files are only dependencies, so `dvc push` never sends them.
stages:
  hirid:
    cmd: medsweep prepare hirid ${hirid} --out data/hirid
    deps:
      - ${hirid.raw}
      - datasets/medsweep_datasets
    outs:
      - data/hirid

  physionet2012:
    cmd: medsweep prepare physionet2012 ${physionet2012} --out data/physionet2012
    deps:
      - ${physionet2012.raw}
      - datasets/medsweep_datasets
    outs:
      - data/physionet2012

  simulate-hirid:
    cmd: medsweep simulate hirid ${simulate-hirid} --out raw/hirid-simulated
    deps:
      - datasets/medsweep_datasets/icu/simulate.py
    outs:
      - raw/hirid-simulated:
          cache: false

  hirid-simulated:
    cmd: medsweep prepare hirid raw/hirid-simulated --out data/hirid-simulated
    deps:
      - raw/hirid-simulated
      - datasets/medsweep_datasets
    outs:
      - data/hirid-simulated
