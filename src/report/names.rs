//! The names of functions, as their authors wrote them.

use cpp_demangle::{DemangleOptions, Symbol};

fn demangle(name: &str, options: &DemangleOptions) -> Option<String> {
    // Without the prefix, a short name such as `f` would be read as a type.
    Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?.demangle_with_options(options).ok()
}

/// Such as `scale<float, 4>(float*, int)`. A name that is not C++'s stays as it is.
pub fn demangled(name: &str) -> String {
    demangle(name, &DemangleOptions::new().no_return_type()).unwrap_or_else(|| name.to_owned())
}

/// Whether a user means the function `name`: by that symbol, or by its demangled name with or
/// without its return type, parameters and template arguments. Spaces do not count.
pub fn is_called(name: &str, wanted: &str) -> bool {
    let options = DemangleOptions::new;
    let bare = demangle(name, &options().no_return_type().no_params());
    let stem = bare.as_deref().and_then(|it| it.split_once('<')).map(|it| it.0.to_owned());
    let spellings = [demangle(name, &options()), Some(demangled(name)), bare, stem];
    let squeezed = |text: &str| text.replace(' ', "");
    name == wanted || spellings.iter().flatten().any(|it| squeezed(it) == squeezed(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_answers_to_each_of_its_spellings() {
        let name = "_Z5scaleIfLi4EEvPT_i";
        assert_eq!(demangled(name), "scale<float, 4>(float*, int)");
        for wanted in [name, "scale", "scale<float,4>", "void scale<float, 4>(float*, int)"] {
            assert!(is_called(name, wanted), "{wanted}");
        }
        assert!(!is_called(name, "scale<float, 8>") && !is_called(name, "sca"));
        assert_eq!(["f", "_Z9cut"].map(demangled), ["f", "_Z9cut"]);
    }
}
