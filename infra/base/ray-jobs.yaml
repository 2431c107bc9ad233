# Each waits until it is told to start: kubectl patch rayjob NAME --type merge --patch '{"spec": {"suspend": false}}'
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dgpvae-hirid
spec:
  entrypoint: python sweeps/dgpvae_hirid.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sdtnet-acdc
spec:
  entrypoint: python sweeps/sdtnet_acdc.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sdnet-acdc
spec:
  entrypoint: python sweeps/sdnet_acdc.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: unet-acdc
spec:
  entrypoint: python sweeps/unet_acdc.py $SWEEP_FLAGS
