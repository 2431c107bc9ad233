# Where you keep each publisher's files: a folder, absolute or relative to this file. DVC does not expand ~.
hirid:
  raw: raw/hirid
physionet2012:
  raw: raw/physionet2012
acdc:
  raw: raw/acdc
dsprites:
  raw: raw/dsprites
smallnorb:
  raw: raw/smallnorb
cars3d:
  raw: raw/cars3d
shapes3d:
  raw: raw/shapes3d

# Your own table and scans. Each key is a flag of `medsweep prepare`.
stays:
  raw: raw/stays.csv
  name: stays
  stay: stay_id
  time: time
scans:
  raw: raw/scans

sprites:
  series: 10000
simulate-hirid:
  stays: 1000
  seed: 0
simulate-acdc:
  patients: 20
  seed: 0
