# Highway's code is in the headers that every build uses. Only CPU detection and the like come from its sources, which
# this lists in `highway`.
set(highway abort aligned_allocator per_target targets)
list(TRANSFORM highway REPLACE ".+" "${SOURCES}/highway/hwy/\\0.cc")
file(COPY "${OCTILE_DEPS_PREFIX}/include/hwy" DESTINATION include)
file(COPY "${SOURCES}/highway/hwy/per_target.cc" DESTINATION include/hwy)  # it includes itself
