#include "convert.h"

#include <nanobind/ndarray.h>

#include <memory>

#include "octile/error.h"

namespace octile::python {
namespace {

nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

nb::str decoded(std::string_view text, const char* on_error) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), on_error)));
}

using ByteArray = nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>;

Tensor to_tensor(const std::string& type_name, nb::handle dimensions, nb::handle array) {
  const std::optional<DataType> type = data_type_named(type_name);
  if (!type || bits_of(*type) < 8) {
    throw Error(ErrorKind::input, "arrays of " + type_name + " cannot be samples; convert them to the model's type");
  }
  Shape shape;
  for (const nb::handle size : dimensions) shape.push_back(nb::cast<std::int64_t>(size));
  // Its last owner may be any thread, and may outlive the interpreter. nanobind allows both.
  const auto buffer = std::make_shared<const ByteArray>(nb::cast<ByteArray>(array, false));
  Tensor tensor(*type, std::move(shape), buffer->data(), buffer);
  if (tensor.bytes().size() != buffer->size()) {
    throw Error(ErrorKind::internal, "an array's bytes do not match its shape");
  }
  return tensor;
}

}  // namespace

std::string to_string(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

nb::str to_str(std::string_view text) { return decoded(text, "surrogateescape"); }

nb::str to_message(std::string_view text) { return decoded(text, "replace"); }

std::filesystem::path to_path(nb::handle text) {
  const std::string name = to_string(text);
  if (name.find('\0') != std::string::npos) throw Error(ErrorKind::input, "a path cannot hold a zero byte");
  return std::u8string(name.begin(), name.end());
}

nb::str from_path(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return to_str(std::string(name.begin(), name.end()));
}

ModelSource to_model(nb::handle model) {
  if (!nb::isinstance<nb::bytes>(model)) return to_path(model);
  const auto bytes = nb::borrow<nb::bytes>(model);
  return ModelSource::from_bytes({bytes.c_str(), bytes.size()});
}

Sample to_sample(nb::handle arrays) {
  Sample sample;
  for (const nb::handle array : arrays)
    sample[to_string(array[0])] = to_tensor(to_string(array[1]), array[2], array[3]);
  return sample;
}

OptionValue to_option_value(nb::handle value) {
  OptionValue result;
  if (nb::isinstance<nb::list>(value)) {
    result.form = OptionValue::Form::list;
    for (const nb::handle item : value) result.items.push_back(to_option_value(item));
  } else if (nb::isinstance<nb::dict>(value)) {
    result.form = OptionValue::Form::object;
    for (const auto& [key, item] : nb::borrow<nb::dict>(value)) {
      result.keys.push_back(to_string(key));
      result.items.push_back(to_option_value(item));
    }
  } else if (!value.is_none()) {
    result = OptionValue::of(to_string(value));
  }
  return result;
}

}  // namespace octile::python
