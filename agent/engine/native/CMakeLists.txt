tandem_library(tandem_native_engine DEPS tandem_executor prometheus-cpp::core PkgConfig::xxhash)
