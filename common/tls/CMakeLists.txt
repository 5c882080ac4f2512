tandem_library(tandem_tls DEPS tandem_common prometheus-cpp::core crypto)
