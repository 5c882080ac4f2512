tandem_library(tandem_kube
  DEPS tandem_tls tandem_yaml nlohmann_json::nlohmann_json cpprestsdk::cpprest OpenSSL::SSL)
