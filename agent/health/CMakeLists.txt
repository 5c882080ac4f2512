tandem_library(tandem_health DEPS tandem_executor prometheus-cpp::core)
