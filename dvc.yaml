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

  stays:
    cmd: medsweep prepare table ${stays} --out data/stays
    deps:
      - ${stays.raw}
      - datasets/medsweep_datasets
    outs:
      - data/stays

  scans:
    cmd: medsweep prepare scans ${scans} --out data/scans
    deps:
      - ${scans.raw}
      - datasets/medsweep_datasets
    outs:
      - data/scans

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

  acdc:
    cmd: medsweep prepare acdc ${acdc} --out data/acdc
    deps:
      - ${acdc.raw}
      - datasets/medsweep_datasets
    outs:
      - data/acdc

  # `dvc repro acdc-folds` makes all of these, and `dvc repro acdc-folds@fold1` one.
  acdc-folds:
    foreach: {fold1: 1, fold2: 2, authors: authors}
    do:
      cmd: medsweep prepare acdc ${acdc} --fold ${item} --out data/acdc-${key}
      deps:
        - ${acdc.raw}
        - datasets/medsweep_datasets
      outs:
        - data/acdc-${key}

  simulate-acdc:
    cmd: medsweep simulate acdc ${simulate-acdc} --out raw/acdc-simulated
    deps:
      - datasets/medsweep_datasets/cardiac/simulate.py
    outs:
      - raw/acdc-simulated:
          cache: false

  acdc-simulated:
    cmd: medsweep prepare acdc raw/acdc-simulated --out data/acdc-simulated
    deps:
      - raw/acdc-simulated
      - datasets/medsweep_datasets
    outs:
      - data/acdc-simulated

  dsprites:
    cmd: medsweep prepare dsprites ${dsprites} --out data/dsprites
    deps:
      - ${dsprites.raw}
      - datasets/medsweep_datasets
    outs:
      - data/dsprites

  smallnorb:
    cmd: medsweep prepare smallnorb ${smallnorb} --out data/smallnorb
    deps:
      - ${smallnorb.raw}
      - datasets/medsweep_datasets
    outs:
      - data/smallnorb

  cars3d:
    cmd: medsweep prepare cars3d ${cars3d} --out data/cars3d
    deps:
      - ${cars3d.raw}
      - datasets/medsweep_datasets
    outs:
      - data/cars3d

  shapes3d:
    cmd: medsweep prepare shapes3d ${shapes3d} --out data/shapes3d
    deps:
      - ${shapes3d.raw}
      - datasets/medsweep_datasets
    outs:
      - data/shapes3d

  sprites:
    cmd: medsweep prepare sprites ${sprites} --out data/sprites
    deps:
      - datasets/medsweep_datasets
    outs:
      - data/sprites
