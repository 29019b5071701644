#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace octile {

/// Finds the entries of a table by their `name()`. It holds only hashes and ids, in one array, so a large graph's index
/// fits the cache and is copied at once.
class NameIndex {
 public:
  /// Negative if there is none.
  template <typename Table>
  std::int32_t find(const std::string& name, const Table& table) const {
    return slots_[place_of(name, table)].id;
  }

  /// The name for the entry that the caller appends to `table` next: `wanted`, with a number if that is taken.
  template <typename Table>
  std::string claim(const std::string& wanted, const Table& table) {
    if (2 * ++filled_ > slots_.size()) grow();
    std::string name = wanted;
    std::size_t place = place_of(name, table);
    while (name.empty() || slots_[place].id != kEmpty) {
      name = wanted + "_" + std::to_string(++last_suffix_[wanted]);
      place = place_of(name, table);
    }
    slots_[place] = {hash_of(name), static_cast<std::int32_t>(table.size())};
    return name;
  }

  template <typename Table>
  void release(std::int32_t id, const Table& table) {
    slots_[place_of(table[id].name(), table)].id = kReleased;
  }

  /// To be called just before the two entries exchange their names.
  template <typename Table>
  void swap(std::int32_t a, std::int32_t b, const Table& table) {
    std::swap(slots_[place_of(table[a].name(), table)].id, slots_[place_of(table[b].name(), table)].id);
  }

 private:
  static constexpr std::int32_t kEmpty = -1, kReleased = -2;
  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t id = kEmpty;
  };

  static std::uint32_t hash_of(const std::string& name) {
    return static_cast<std::uint32_t>(std::hash<std::string>()(name));
  }

  /// Where the name is, or the empty slot where it would go.
  template <typename Table>
  std::size_t place_of(const std::string& name, const Table& table) const {
    const std::uint32_t hash = hash_of(name);
    for (std::size_t place = hash;; ++place) {
      place &= slots_.size() - 1;
      const Slot slot = slots_[place];
      if (slot.id == kEmpty || (slot.hash == hash && slot.id >= 0 && table[slot.id].name() == name)) return place;
    }
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    const std::size_t mask = slots_.size() - 1;
    for (const Slot slot : old) {
      if (slot.id < 0) continue;
      std::size_t place = slot.hash & mask;
      while (slots_[place].id != kEmpty) place = (place + 1) & mask;
      slots_[place] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, at most half full
  std::size_t filled_ = 0;
  std::unordered_map<std::string, int> last_suffix_;
};

}  // namespace octile
