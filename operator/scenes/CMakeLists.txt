tandem_library(tandem_scenes DEPS tandem_api)
