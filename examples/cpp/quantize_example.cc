// Quantizes a model through the installed C++ package. docs/install.md says how to build it.

#include <octile/octile.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: quantize_example MODEL DATA OUTPUT [ONNXRUNTIME_FOLDER]\n";
    return 2;
  }
  try {
    // Without this call, octile looks in OCTILE_ORT_DIR and then on the system's library path.
    if (argc == 5) octile::set_runtime_folder("onnxruntime", argv[4]);

    const octile::Result result = octile::quantize(argv[1], argv[2]);
    result.save(argv[3]);
    std::cout << octile::to_text(result.report()) << '\n';
  } catch (const octile::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return static_cast<int>(error.kind());
  }
}
