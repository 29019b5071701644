cmake_minimum_required(VERSION 3.20)
project(quantize_example LANGUAGES CXX)

find_package(octile 0.1 REQUIRED)

add_executable(quantize_example quantize_example.cc)
target_link_libraries(quantize_example PRIVATE octile::octile)
