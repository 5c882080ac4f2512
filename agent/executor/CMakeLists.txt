tandem_library(tandem_executor DEPS tandem_shm)
