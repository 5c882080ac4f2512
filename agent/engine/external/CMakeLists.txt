tandem_library(tandem_external_engine
  DEPS tandem_engine_pod tandem_http nlohmann_json::nlohmann_json)
