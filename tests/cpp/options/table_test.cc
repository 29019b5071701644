#include "octile/option_table.h"

#include <fstream>

#include <set>
#include <sstream>

#include "options/fields.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Options with(std::string_view name, const std::string& word) {
  Options options;
  set_option(options, name, OptionValue::of(word));
  return options;
}

std::string refusal(std::string_view name, const std::string& word) {
  return error_of([&] { with(name, word); });
}

/// The field names in the text of `struct Options`.
std::multiset<std::string> declared_fields() {
  std::ifstream header("include/octile/options.h");
  std::multiset<std::string> fields;
  std::string line;
  while (std::getline(header, line) && line != "struct Options {") continue;
  while (std::getline(header, line) && line != "};") {
    line.resize(std::min({line.size(), line.find("//"), line.find(" = "), line.find(';')}));
    if (const std::size_t type_end = line.rfind('>'); type_end != std::string::npos)
      line = "T" + line.substr(type_end + 1);
    std::istringstream words(line);
    std::string word;
    words >> word;
    while (words >> word) fields.insert(word.substr(0, word.find(',')));
  }
  return fields;
}

TEST(OptionTable, HasEachFieldOfOptionsOnce) {
  std::multiset<std::string> names;
  for (const OptionInfo& option : option_table()) names.emplace(option.name);
  EXPECT_EQ(names, declared_fields());
}

TEST(OptionTable, StatedChoicesAndDefaultsAreTheRealOnes) {
  for (const OptionField& field : option_fields()) {
    EXPECT_FALSE(field.is_set(Options())) << field.info.name;
    for (const std::string_view choice : field.info.choices) {
      const bool is_default = choice == field.info.default_value;
      EXPECT_NE(field.is_set(with(field.info.name, std::string(choice))), is_default) << field.info.name << choice;
    }
  }
}

TEST(OptionTable, SpellsEnumerations) {
  EXPECT_EQ(with("mode", "static").mode, Mode::fixed);
  EXPECT_EQ(with("--method", "KLD-M2").method, Method::kld_m2);
  EXPECT_EQ(name_of(Mode::automatic), "auto");
  EXPECT_EQ(name_of(Method::cdf), "cdf");
  EXPECT_THAT(with("without", "bias-correction, repair").without,
              ElementsAre(Refinement::bias_correction, Refinement::repair));
  EXPECT_THAT(refusal("--effort", "fast"),
              HasSubstr("--effort: expected one of quick, standard, thorough, not 'fast'"));
}

TEST(OptionTable, SuggestsOnlyNamesThatAreNear) {
  EXPECT_THAT(refusal("max_memroy", "1GB"), HasSubstr("did you mean 'max_memory'"));
  EXPECT_THAT(refusal("traget", "npu"), HasSubstr("did you mean 'target'"));
  EXPECT_THAT(refusal("sample", "1"), HasSubstr("did you mean 'samples'"));
  EXPECT_THAT(refusal("xyzzy", "1"), Not(HasSubstr("did you mean")));
}

TEST(OptionTable, ReadsSizes) {
  EXPECT_EQ(with("max_memory", "2GB").max_memory, 2'000'000'000U);
  EXPECT_EQ(with("max_memory", "1500 mb").max_memory, 1'500'000'000U);
  EXPECT_EQ(with("max_memory", "1.5GiB").max_memory, 1'610'612'736U);
  EXPECT_EQ(with("max_memory", "8G").max_memory, 8'000'000'000U);
  EXPECT_EQ(with("max_memory", "4096").max_memory, 4096U);
  for (const char* word : {"", "GB", "-1GB", "2XB", "1,5GB", "1e30", "nanGB", "5iB"}) {
    EXPECT_THAT(refusal("max_memory", word), HasSubstr("such as 2GB"));
  }
}

TEST(OptionTable, ReadsNumbers) {
  EXPECT_EQ(with("samples", "all").samples, kAllSamples);
  EXPECT_EQ(with("samples", "300").samples, 300U);
  EXPECT_EQ(with("scale", "1/255").scale, 1.0F / 255);
  EXPECT_THAT(with("mean", "0.5, -1,2e0").mean, ElementsAre(0.5F, -1.0F, 2.0F));
  EXPECT_EQ(with("image_size", "224").image_size, (ImageSize{224, 224}));
  EXPECT_EQ(with("image_size", "240x320").image_size, (ImageSize{240, 320}));
  EXPECT_EQ(with("shard", "3/8").shard.value_or(Shard()).index, 3U);
  for (const char* word : {"-1", "1.5", "12abc", "1e99", "true"})
    EXPECT_THAT(refusal("samples", word), HasSubstr(word));
  for (const char* word : {"nan", "inf", "1/0", "1e39", "0,5"}) EXPECT_THAT(refusal("scale", word), HasSubstr(word));
  EXPECT_THAT(refusal("image_size", "3x224x224"), HasSubstr("HEIGHTxWIDTH"));
}

TEST(OptionTable, KeepsNamesIntact) {
  EXPECT_THAT(with("exclude", " a,b:0 ").exclude, ElementsAre(" a,b:0 "));
  EXPECT_THAT(with("exclude_regex", "a{1,2}").exclude_regex, ElementsAre("a{1,2}"));
  EXPECT_EQ(with("exclude_between", "a:0:b:1").exclude_between.at(0).joined, "a:0:b:1");
  EXPECT_THAT(with("exclude_type", "Add,Mul").exclude_type, ElementsAre("Add", "Mul"));
  EXPECT_THAT(refusal("exclude_between", "a"), HasSubstr("FIRST:LAST"));
}

TEST(OptionTable, ReadsOverridesFromTheRight) {
  const Override rule = with("--override", "regex:a{1,2},k=v,precision=int16,method=minmax,range=-1:6").overrides.at(0);
  EXPECT_EQ(rule.nodes, "regex:a{1,2},k=v");
  EXPECT_EQ(rule.precision, Precision::int16);
  EXPECT_EQ(rule.method, Method::minmax);
  EXPECT_EQ(rule.range, (Range{-1, 6}));
  EXPECT_THAT(refusal("--override", "a"), HasSubstr("NODES,KEY=VALUE"));
  EXPECT_THAT(refusal("--override", "a,precison=int8"), HasSubstr("one of precision, granularity"));
  EXPECT_THAT(refusal("--override", "a,method=mse,method=l2"), HasSubstr("twice"));
}

TEST(OptionTable, ReplacesAndResets) {
  Options options = with("exclude", "a");
  set_option(options, "exclude", OptionValue::of("b"));
  EXPECT_THAT(options.exclude, ElementsAre("b"));
  options.target = "npu";
  set_option(options, "target", {});
  EXPECT_EQ(options.target, "onnxruntime");
}

}  // namespace
}  // namespace octile
