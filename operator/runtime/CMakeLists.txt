tandem_library(tandem_runtime DEPS tandem_kube)
