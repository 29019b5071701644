#include "format/element.h"

#include <algorithm>

#include "base/fail.h"

namespace octile {

const Element* find_element(DataType type) {
  static const std::vector<Element> kFamilies[] = {integer_elements(), fp8_elements(), fp4_elements()};
  for (const std::vector<Element>& family : kFamilies) {
    if (const auto found = std::ranges::find(family, type, &Element::type); found != family.end()) return &*found;
  }
  return nullptr;
}

const Element& element_of(DataType type) {
  const Element* element = find_element(type);
  if (element == nullptr) fail_input("values cannot be quantized to {}. Save the plan again", name_of(type));
  return *element;
}

}  // namespace octile
