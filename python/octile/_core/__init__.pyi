"""The native module. Each file of python/src that registers a submodule has its types in a file of the same name."""
