/// The words of a name, in lower case: `productPrice_2` gives `product`, `price` and `2`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in name.chars() {
        spaced.extend((character.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
