tandem_library(tandem_native_engine DEPS tandem_agent_rpc PkgConfig::xxhash)
