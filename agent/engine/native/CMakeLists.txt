tandem_library(tandem_native_engine DEPS tandem_engine_pod PkgConfig::xxhash)
