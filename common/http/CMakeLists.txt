tandem_library(tandem_http DEPS tandem_common tandem_tls Boost::headers prometheus-cpp::core ssl)
# Boost 1.74 does not detect clang's coroutines, and clang-tidy must parse this code too.
target_compile_definitions(tandem_http PUBLIC
  BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE BOOST_ASIO_NO_TS_EXECUTORS
  BOOST_BEAST_USE_STD_STRING_VIEW)
