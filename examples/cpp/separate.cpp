// Forms a sky's ILC through the library: separate SKY.toml OUT.fits
#include <skysift/ilc/ilc.h>
#include <skysift/io/fits_output.h>
#include <skysift/io/output.h>
#include <skysift/io/sky_file.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) skysift::refuse("usage: separate SKY.toml OUT.fits");
  const skysift::IlcOptions options;
  const skysift::SkyFile file = skysift::read_sky(skysift::Path(argv[1]), options.field);
  skysift::check_outputs({argv[2]}, file.files);
  const skysift::Separation result = skysift::ilc(file.sky, options);
  skysift::write_estimate(argv[2], result.estimate, file.wcs_cards, options.to_json());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
