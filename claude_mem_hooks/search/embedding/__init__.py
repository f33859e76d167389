"""Text into vectors, with a local model."""

import os

# Both libraries read these once, as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime keeps a device id and reports home
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_XET"] = "1"  # Xet keeps a cache and logs of its own in the home folder
