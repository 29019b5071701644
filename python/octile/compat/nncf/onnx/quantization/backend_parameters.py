"""NNCF's keys of `backend_params`."""


class BackendParameters:
    COMPRESS_WEIGHTS = "compress_weights"
    EXTERNAL_DATA_DIR = "external_data_dir"
