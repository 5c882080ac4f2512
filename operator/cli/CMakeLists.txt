tandem_library(tandem_cli DEPS tandem_render tandem_scenes tandem_http)
tandem_program(tandem MAIN main.cc DEPS tandem_cli CLI11::CLI11)
