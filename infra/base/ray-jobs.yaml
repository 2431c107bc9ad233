# These stay suspended. Start a copy, which a later `kubectl apply` leaves alone: see docs/cluster.md.
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dgpvae-hirid
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/dgpvae_hirid.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sdtnet-acdc
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/sdtnet_acdc.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sdnet-acdc
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/sdnet_acdc.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: unet-acdc
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/unet_acdc.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: adagvae-hirid
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/adagvae_hirid.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: image-benchmark
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/image_benchmark.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dgpvae-kernels
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/dgpvae_kernels.py $SWEEP_FLAGS
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: own-model
spec:
  entrypoint: sh infra/stop-if-refused.sh python sweeps/own_model.py $SWEEP_FLAGS
