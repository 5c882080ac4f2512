tandem_library(tandem_exchange DEPS tandem_shm)
