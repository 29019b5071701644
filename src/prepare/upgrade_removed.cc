#include <array>
#include <limits>

#include "graph/convert.h"
#include "prepare/upgrade.h"

namespace octile {
namespace {

using Integers = std::vector<std::int64_t>;

ValueId times(Upgrade& up, const std::string& attribute) {
  return up.add("Mul", {up.input(0), up.number(attribute, up.node().get(attribute, 1.0F))});
}

void upsample(Upgrade& up) {
  const auto listed = up.node().get<std::vector<float>>("scales");
  const ValueId scales = listed.empty() ? up.input(1) : up.constant("scales", Tensor::of({std::ssize(listed)}, listed));
  const bool nearest = up.node().get<std::string>("mode", "nearest") == "nearest";
  up.become("Resize", {up.input(0), kNone, scales},
            {{"mode", nearest ? "nearest" : "linear"},
             {"coordinate_transformation_mode", "asymmetric"},
             {"nearest_mode", "floor"}});
}

void image_scaler(Upgrade& up) {
  auto bias = up.node().get<std::vector<float>>("bias");
  if (bias.empty()) bias = {0};
  const DataType type = is_float(up.data().type) ? up.data().type : DataType::float32;
  const ValueId shift = up.constant("bias", converted(Tensor::of({std::ssize(bias), 1, 1}, bias), type));
  up.become("Add", {times(up, "scale"), shift});
}

void affine(Upgrade& up) { up.become("Add", {times(up, "alpha"), up.number("beta", up.node().get("beta", 0.0F))}); }

void scale(Upgrade& up) { up.become("Mul", {up.input(0), up.number("scale", up.node().get("scale", 1.0F))}); }

/// alpha * op(beta * x)
void scaled(Upgrade& up, const std::string& op) {
  up.become("Mul", {up.add(op, {times(up, "beta")}), up.number("alpha", up.node().get("alpha", 1.0F))});
}

void crop(Upgrade& up) {
  const auto border = up.node().get<Integers>("border");  // left, top, right, bottom
  const auto size = up.node().get<Integers>("scale");     // height, width
  if (border.size() != 4) up.refuse("its border is not four numbers");
  const auto before = [](std::int64_t cut) { return cut == 0 ? std::numeric_limits<std::int64_t>::max() : -cut; };
  const Integers ends = size.size() == 2 ? Integers{border[1] + size[0], border[0] + size[1]}
                                         : Integers{before(border[3]), before(border[2])};
  up.become("Slice", {up.input(0), up.integers("starts", {border[1], border[0]}), up.integers("ends", ends),
                      up.integers("axes", {2, 3})});
}

constexpr auto kRemovedAdapters = std::to_array<Adapter>({
    {"Affine", 13, affine},
    {"Crop", 13, crop},
    {"DynamicSlice", 13, [](Upgrade& up) { up.node().op = "Slice"; }},
    {"ImageScaler", 13, image_scaler},
    {"ParametricSoftplus", 13, [](Upgrade& up) { scaled(up, "Softplus"); }},
    {"Scale", 13, scale},
    {"ScaledTanh", 13, [](Upgrade& up) { scaled(up, "Tanh"); }},
    {"Scatter", 13, [](Upgrade& up) { up.node().op = "ScatterElements"; }},
    {"Upsample", 13, upsample},
});

}  // namespace

std::span<const Adapter> removed_operators() { return kRemovedAdapters; }

}  // namespace octile
