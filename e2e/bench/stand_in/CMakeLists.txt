tandem_library(tandem_stand_in DEPS tandem_native_engine tandem_worker CLI11::CLI11)
