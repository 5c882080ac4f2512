tandem_library(tandem_kube
  DEPS tandem_common tandem_yaml nlohmann_json::nlohmann_json cpprestsdk::cpprest OpenSSL::SSL)
