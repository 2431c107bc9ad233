"""The stored form of every data set: safetensors files and a manifest."""
