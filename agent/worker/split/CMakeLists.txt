tandem_library(tandem_split DEPS tandem_common)
