#include "base/number.h"

#include <gtest/gtest.h>

#include <locale>

namespace octile {
namespace {

TEST(FiniteNumber, ReadsTheUsualSpellings) {
  EXPECT_EQ(finite_number("0.485"), 0.485);
  EXPECT_EQ(finite_number("-12"), -12);
  EXPECT_EQ(finite_number("+.5"), 0.5);
  EXPECT_EQ(finite_number("5."), 5);
  EXPECT_EQ(finite_number("1E-4"), 1e-4);
}

TEST(FiniteNumber, RefusesAllElse) {
  for (const char* word :
       {"", " 1", "1 ", "1,5", "0x10", "inf", "nan", "1e999", "1e", "-", ".", "1.2.3", "--1", "1-2"}) {
    EXPECT_EQ(finite_number(word), std::nullopt) << word;
  }
}

TEST(FiniteNumber, IgnoresTheProgramsLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const std::optional<double> number = finite_number("1.5");
  std::locale::global(before);
  EXPECT_EQ(number, 1.5);
}

}  // namespace
}  // namespace octile
