# Static, so that it runs in any image, and no LD_ variable that is meant for its program affects it.
tandem_program(tandem-keeper MAIN main.cc)
target_sources(tandem-keeper PRIVATE children.cc watch.cc)
# A sanitizer's runtime cannot be linked statically.
target_compile_options(tandem-keeper PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(tandem-keeper PRIVATE -static -fno-sanitize=all -Wl,--gc-sections)
