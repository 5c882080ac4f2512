tandem_library(tandem_metrics DEPS tandem_common prometheus-cpp::core)
