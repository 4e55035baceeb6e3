"""Generated from protos/endcap/v1 by `make stubs`."""
