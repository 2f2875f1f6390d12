"""The OpenCL backend: devices, builds, launch plans and traces."""
