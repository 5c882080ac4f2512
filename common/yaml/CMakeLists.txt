tandem_library(tandem_yaml DEPS tandem_common nlohmann_json::nlohmann_json yaml-cpp)
