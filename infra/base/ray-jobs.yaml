# These stay suspended. Start a copy, which a later `kubectl apply` leaves alone: see docs/cluster.md.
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
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: adagvae-hirid
spec:
  entrypoint: python sweeps/adagvae_hirid.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: image-benchmark
spec:
  entrypoint: python sweeps/image_benchmark.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dgpvae-kernels
spec:
  entrypoint: python sweeps/dgpvae_kernels.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: own-model
spec:
  entrypoint: python sweeps/own_model.py $SWEEP_FLAGS
