"""Device selection, and the CUDA and OpenVINO execution backends."""
