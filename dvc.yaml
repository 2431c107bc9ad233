# Name the stage, as in `dvc repro hirid`: bare `dvc repro` stops at the first data set that you lack.
# Raw files are only dependencies, so `dvc push` never sends them.
# With `persist`, DVC leaves the old shards in place until `prepare` has whole new ones, and no sweep is reading.
stages:
  hirid:
    cmd: medsweep prepare hirid ${hirid} --out data/hirid --overwrite
    deps:
      - ${hirid.raw}
      - datasets/medsweep_datasets
    outs:
      - data/hirid: {persist: true}

  physionet2012:
    cmd: medsweep prepare physionet2012 ${physionet2012} --out data/physionet2012 --overwrite
    deps:
      - ${physionet2012.raw}
      - datasets/medsweep_datasets
    outs:
      - data/physionet2012: {persist: true}

  stays:
    cmd: medsweep prepare table ${stays} --out data/stays --overwrite
    deps:
      - ${stays.raw}
      - datasets/medsweep_datasets
    outs:
      - data/stays: {persist: true}

  scans:
    cmd: medsweep prepare scans ${scans} --out data/scans --overwrite
    deps:
      - ${scans.raw}
      - datasets/medsweep_datasets
    outs:
      - data/scans: {persist: true}

  simulate-hirid:
    cmd: medsweep simulate hirid ${simulate-hirid} --out raw/hirid-simulated
    deps:
      - datasets/medsweep_datasets/icu/simulate.py
    outs:
      - raw/hirid-simulated:
          cache: false

  hirid-simulated:
    cmd: medsweep prepare hirid raw/hirid-simulated --out data/hirid-simulated --overwrite
    deps:
      - raw/hirid-simulated
      - datasets/medsweep_datasets
    outs:
      - data/hirid-simulated: {persist: true}

  acdc:
    cmd: medsweep prepare acdc ${acdc} --out data/acdc --overwrite
    deps:
      - ${acdc.raw}
      - datasets/medsweep_datasets
    outs:
      - data/acdc: {persist: true}

  # `dvc repro acdc-folds` makes all of these, and `dvc repro acdc-folds@fold1` one.
  acdc-folds:
    foreach: {fold1: 1, fold2: 2, authors: authors}
    do:
      cmd: medsweep prepare acdc ${acdc} --fold ${item} --out data/acdc-${key} --overwrite
      deps:
        - ${acdc.raw}
        - datasets/medsweep_datasets
      outs:
        - data/acdc-${key}: {persist: true}

  simulate-acdc:
    cmd: medsweep simulate acdc ${simulate-acdc} --out raw/acdc-simulated
    deps:
      - datasets/medsweep_datasets/cardiac/simulate.py
    outs:
      - raw/acdc-simulated:
          cache: false

  acdc-simulated:
    cmd: medsweep prepare acdc raw/acdc-simulated --out data/acdc-simulated --overwrite
    deps:
      - raw/acdc-simulated
      - datasets/medsweep_datasets
    outs:
      - data/acdc-simulated: {persist: true}

  dsprites:
    cmd: medsweep prepare dsprites ${dsprites} --out data/dsprites --overwrite
    deps:
      - ${dsprites.raw}
      - datasets/medsweep_datasets
    outs:
      - data/dsprites: {persist: true}

  smallnorb:
    cmd: medsweep prepare smallnorb ${smallnorb} --out data/smallnorb --overwrite
    deps:
      - ${smallnorb.raw}
      - datasets/medsweep_datasets
    outs:
      - data/smallnorb: {persist: true}

  cars3d:
    cmd: medsweep prepare cars3d ${cars3d} --out data/cars3d --overwrite
    deps:
      - ${cars3d.raw}
      - datasets/medsweep_datasets
    outs:
      - data/cars3d: {persist: true}

  shapes3d:
    cmd: medsweep prepare shapes3d ${shapes3d} --out data/shapes3d --overwrite
    deps:
      - ${shapes3d.raw}
      - datasets/medsweep_datasets
    outs:
      - data/shapes3d: {persist: true}

  sprites:
    cmd: medsweep prepare sprites ${sprites} --out data/sprites --overwrite
    deps:
      - datasets/medsweep_datasets
    outs:
      - data/sprites: {persist: true}
