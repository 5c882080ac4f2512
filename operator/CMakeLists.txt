foreach(folder kube runtime api scenes render plan reconcile cli)
  add_subdirectory(${folder})
endforeach()

tandem_program(tandem-operator MAIN main.cc DEPS tandem_reconcile tandem_scenes CLI11::CLI11)
