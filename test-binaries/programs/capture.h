// Lets a case check what it printed.
#pragma once

#include "check.h"

#include <string>

// What `work` writes to a file descriptor.
template <class Work> std::string capture(int descriptor, Work work) {
    fflush(nullptr);
    FILE *file = tmpfile();
    int saved = dup(descriptor);
    dup2(fileno(file), descriptor);
    work();
    fflush(nullptr);
    dup2(saved, descriptor);
    close(saved);
    rewind(file);
    std::string text;
    for (int c; (c = fgetc(file)) != EOF;) text += char(c);
    fclose(file);
    return text;
}

inline bool contains(const std::string &text, const std::string &part) { return text.find(part) != text.npos; }

// The tests always name an engine. Without one, this may be a real GPU, whose driver prints no explanations.
inline bool on_softwarp() { return getenv("SOFTWARP_ENGINE"); }

// Checks that Softwarp explained itself in exactly one line, which holds all of `parts`.
inline void expect_one_message(const std::string &text, const std::vector<std::string> &parts) {
    if (!on_softwarp()) return;
    size_t start = text.find("softwarp: "), end = text.find('\n', start);
    bool right = start != text.npos && (start == 0 || text[start - 1] == '\n') && end != text.npos &&
                 text.find("softwarp: ", end) == text.npos;
    for (const std::string &part : parts) right = right && contains(text.substr(start, end - start), part);
    if (right) return;
    std::string wanted;
    for (const std::string &part : parts) wanted += " '" + part + "'";
    fail("expected one line from softwarp with%s, but stderr was:\n%s", wanted.c_str(), text.c_str());
}
