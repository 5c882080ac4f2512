foreach(folder kube runtime api render plan reconcile cli)
  add_subdirectory(${folder})
endforeach()

tandem_program(tandem-operator MAIN main.cc DEPS tandem_reconcile CLI11::CLI11)
