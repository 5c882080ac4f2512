tandem_library(tandem_reconcile DEPS tandem_plan tandem_runtime tandem_http prometheus-cpp::core)
