// Answers recorded on a real GPU, which outrank the references. See docs/testing.md.
//
// Each line is `form<TAB>key<TAB>value`. The key `digest` has a hash of all the form's results that must be exact. Any
// other key is a row of operands for which the GPU disagreed with the reference, and has the GPU's result.
#pragma once

#include "../check.h"

#include <array>
#include <fstream>
#include <map>
#include <string>

class Answers {
    using Table = std::map<std::string, u64>;
    const char *recording = getenv("RECORD_ANSWERS");
    std::string form;
    Table known;
    u64 digest = 0;

    static std::map<std::string, Table> read_file() {
        std::map<std::string, Table> forms;
        const char *path = getenv("RECORDED_ANSWERS");
        std::ifstream file(path ? path : "/dev/null");
        if (!file) fail("cannot read %s", path);
        for (std::string form, key, value;
             getline(file, form, '\t') && getline(file, key, '\t') && getline(file, value);)
            forms[form][key] = strtoull(value.c_str(), nullptr, 16);
        return forms;
    }

  public:
    explicit Answers(const std::string &form) : form(form) {
        static auto forms = read_file();
        if (!recording) known = forms[form];
    }

    // If the GPU's result for these operands is not the reference's, puts it into `wanted` and says so.
    bool settle(std::array<u64, 4> operands, u64 actual, bool agrees, u64 &wanted) {
        bool is_new = recording && !agrees;
        if (!is_new && known.size() <= known.count("digest")) return false;
        char key[80];
        snprintf(key, sizeof key, "%llx %llx %llx %llx", operands[0], operands[1], operands[2], operands[3]);
        if (is_new) known[key] = actual;
        if (known.count(key)) wanted = known[key];
        return known.count(key);
    }

    void add_exact(u64 result) { digest = (digest ^ digest >> 29 ^ result) * 0x9e3779b97f4a7c15 + 1; }

    void finish() {
        if (known.count("digest") && known["digest"] != digest)
            fail("%s differs from the recorded answers", form.c_str());
        if (!recording) return;
        known["digest"] = digest;
        std::ofstream file(recording, std::ios::app);
        for (auto &[key, value] : known) file << form << '\t' << key << '\t' << std::hex << value << '\n';
        if (!file.flush()) fail("cannot write %s", recording);
    }
};
